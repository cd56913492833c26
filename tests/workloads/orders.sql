CREATE TABLE orders AS
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 400000)
SELECT i AS id, 'customer' || (i * 7919 % 50000) AS customer, i * 31 % 1000 AS amount FROM n;
CREATE INDEX by_customer ON orders(customer);
SELECT count(*) FROM (SELECT customer, sum(amount) FROM orders GROUP BY customer);
SELECT count(*) FROM orders a JOIN orders b USING (customer) WHERE a.amount > b.amount;
