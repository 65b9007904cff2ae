CREATE TABLE `cdc_subscriptions` (
	`subscribe_id` text NOT NULL,
	`subscribe_table_name` text NOT NULL,
	PRIMARY KEY(`subscribe_id`, `subscribe_table_name`)
);
