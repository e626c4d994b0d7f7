BEGIN TRANSACTION;
CREATE TABLE checkpoints (
        job TEXT NOT NULL, pipeline INTEGER NOT NULL, number INTEGER NOT NULL, PRIMARY KEY (job, pipeline)
    );
INSERT INTO "checkpoints" VALUES('shop',1,4);
CREATE TABLE jobs (name TEXT PRIMARY KEY, recipe TEXT NOT NULL, stop_asked INTEGER NOT NULL);
INSERT INTO "jobs" VALUES('shop','{"source": "sqlite:///source.db", "target": "sqlite:///target.db", "folder": "FOLDER", "tables": [], "replace": false, "settings": {"chunk_rows": 5}}',0);
CREATE TABLE runs (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, job TEXT NOT NULL, terms TEXT NOT NULL,
        status TEXT NOT NULL, began_writing INTEGER NOT NULL, started REAL NOT NULL, ended REAL,
        rows_written INTEGER NOT NULL, error TEXT
    );
INSERT INTO "runs" VALUES(1,'3dcd0dc63647ff3393a4','shop','{"shape": {"the wiring": "8a0c85582ad13c47", "the address of source 1": "SOURCE_DIGEST", "the address of sink 1": "TARGET_DIGEST"}, "cursor": null, "lookback": null, "continuing": false}','running',1,1.79820797210794019703e+09,NULL,0,NULL);
CREATE INDEX runs_by_job ON runs (job, number);
COMMIT;
PRAGMA user_version = 1;
