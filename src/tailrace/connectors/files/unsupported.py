"""SeaTunnel's file options that have no field here. See `Options.unsupported` and `Options.needless`."""

_BOTH = {
    "date_format": "yyyy-MM-dd",
    "datetime_format": "yyyy-MM-dd HH:mm:ss",
    "time_format": "HH:mm:ss",
    "row_delimiter": "\n",
    "filename_extension": None,
    "sheet_name": None,
    "xml_row_tag": None,
    "xml_use_attr_format": None,
}

SOURCE_DEFAULTS: dict[str, object] = {
    **_BOTH,
    "read_partitions": [],
    "tables_configs": [],
    "archive_compress_codec": "none",
    "quote_char": '"',
    "escape_char": None,
    "excel_engine": "POI",
    "binary_chunk_size": 1024,
    "binary_complete_file_mode": False,
    "file_filter_modified_start": None,
    "file_filter_modified_end": None,
    "sync_mode": "full",
    "recursive_file_scan": True,
}

SINK_DEFAULTS: dict[str, object] = {
    **_BOTH,
    "custom_filename": False,
    "file_name_expression": "${transactionId}",
    "filename_time_format": "yyyy.MM.dd",
    "is_enable_transaction": True,
    "have_partition": False,
    "partition_by": [],
    "partition_dir_expression": None,
    "is_partition_field_write_in_file": False,
    "batch_size": 1_000_000,
    "single_file_mode": False,
    "csv_string_quote_mode": "MINIMAL",
    "max_rows_in_memory": None,
    "sheet_max_rows": 1_048_576,
    "xml_root_tag": "RECORDS",
    "parquet_avro_write_timestamp_as_int96": False,
    "parquet_avro_write_fixed_as_int96": [],
    "merge_update_event": False,
}

SOURCE_NEEDLESS = dict.fromkeys(
    ("enable_file_split", "file_split_size"), "Large files are always split, by the job's rows per chunk."
)

SINK_NEEDLESS = {
    "tmp_path": "Files are staged inside the target, where a rename is atomic.",
    "create_empty_file_when_no_data": "An empty table always gets a file, which carries its columns.",
}
