CREATE TABLE `file_pins` (
	`id` text PRIMARY KEY NOT NULL,
	`edition` integer NOT NULL,
	`flushed_index` integer NOT NULL
);
--> statement-breakpoint
CREATE TABLE `file_state` (
	`id` integer PRIMARY KEY NOT NULL,
	`state` text NOT NULL
);
--> statement-breakpoint
CREATE TABLE `files` (
	`id` integer PRIMARY KEY NOT NULL,
	`entry` text NOT NULL
);
--> statement-breakpoint
CREATE TABLE `table_devices` (
	`table_name` text NOT NULL,
	`device` text NOT NULL,
	`attributes` text NOT NULL,
	PRIMARY KEY(`table_name`, `device`)
);
--> statement-breakpoint
CREATE TABLE `tombstones` (
	`log_index` integer PRIMARY KEY NOT NULL,
	`entry` text NOT NULL
);
--> statement-breakpoint
CREATE TABLE `watermarks` (
	`bucket` integer NOT NULL,
	`partition` text NOT NULL,
	`marks` text NOT NULL,
	PRIMARY KEY(`bucket`, `partition`)
);
--> statement-breakpoint
CREATE TABLE `devices` (
	`path` text PRIMARY KEY NOT NULL,
	`aligned` integer NOT NULL,
	`series` text NOT NULL
);
--> statement-breakpoint
CREATE TABLE `log` (
	`idx` integer PRIMARY KEY NOT NULL,
	`written_at` integer NOT NULL,
	`end_offset` integer NOT NULL,
	`bytes` blob NOT NULL
);
--> statement-breakpoint
CREATE TABLE `segments` (
	`key` text PRIMARY KEY NOT NULL,
	`first_index` integer NOT NULL,
	`last_index` integer NOT NULL,
	`last_written_at` integer NOT NULL,
	`unpacked_bytes` integer NOT NULL,
	`live` integer NOT NULL
);
--> statement-breakpoint
CREATE INDEX `segments_in_order` ON `segments` (`live`,`last_index`);