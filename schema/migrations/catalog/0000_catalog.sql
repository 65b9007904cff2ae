CREATE TABLE `barriers` (
	`database_id` integer NOT NULL,
	`version` integer NOT NULL,
	PRIMARY KEY(`database_id`, `version`)
);
--> statement-breakpoint
CREATE TABLE `databases` (
	`id` integer PRIMARY KEY NOT NULL,
	`database` text NOT NULL
);
--> statement-breakpoint
CREATE TABLE `metadata_log` (
	`version` integer PRIMARY KEY NOT NULL,
	`entry` text NOT NULL
);
--> statement-breakpoint
CREATE TABLE `readers` (
	`id` text PRIMARY KEY NOT NULL,
	`reader` text,
	`regions` text NOT NULL
);
--> statement-breakpoint
CREATE TABLE `regions` (
	`id` text PRIMARY KEY NOT NULL,
	`database_id` integer NOT NULL,
	`model` text NOT NULL,
	`database` text NOT NULL,
	`ref` text NOT NULL
);
--> statement-breakpoint
CREATE INDEX `regions_by_database` ON `regions` (`database_id`);--> statement-breakpoint
CREATE TABLE `tables` (
	`database_id` integer NOT NULL,
	`name` text NOT NULL,
	`schema` text NOT NULL,
	PRIMARY KEY(`database_id`, `name`)
);
