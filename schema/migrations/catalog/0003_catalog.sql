CREATE TABLE `bindings` (
	`region_id` text NOT NULL,
	`reader_id` text NOT NULL,
	PRIMARY KEY(`region_id`, `reader_id`)
);
--> statement-breakpoint
ALTER TABLE `metadata_log` ADD `subject` text;--> statement-breakpoint
CREATE INDEX `changes_by_subject` ON `metadata_log` (`subject`) WHERE "metadata_log"."subject" is not null;--> statement-breakpoint
CREATE INDEX `barriers_by_version` ON `barriers` (`version`);--> statement-breakpoint
INSERT OR IGNORE INTO `bindings` SELECT `bound`.`value`, `readers`.`id` FROM `readers`, json_each(`readers`.`regions`) AS `bound`;--> statement-breakpoint
ALTER TABLE `readers` DROP COLUMN `regions`;