-- The MySQL equivalent of the reference table.  mysql --init-command='SET @rows = 5000000' < orders.mysql.sql
SET sql_log_bin = 0, cte_max_recursion_depth = @rows;

CREATE TABLE orders (
    id bigint PRIMARY KEY, customer_id int NOT NULL, status varchar(16), amount decimal(12,2),
    score double, paid boolean, created_at datetime(6), ship_date date, email varchar(64), note text
) CHARACTER SET utf8mb4;

INSERT INTO orders
WITH RECURSIVE series (i) AS (SELECT CAST(1 AS SIGNED) UNION ALL SELECT i + 1 FROM series WHERE i < @rows)
SELECT i, i * 7919 % 1000003, ELT(1 + i % 4, 'new', 'paid', 'shipped', 'returned'),
       (i * 37 % 1000000) / 100, (i % 9973) / 7e0, i % 3 = 0,
       TIMESTAMP '2024-01-01 00:00:00' + INTERVAL i * 1000123 MICROSECOND,
       IF(i % 10 > 0, DATE '2024-01-01' + INTERVAL i % 900 DAY, NULL),
       CONCAT('user', i % 500000, '@example.com'), CONCAT(MD5(i), ' ', MD5(i + 1))
FROM series;

ANALYZE TABLE orders;
