ALTER TABLE `log` ADD `end_tablets` integer DEFAULT 0 NOT NULL;--> statement-breakpoint
ALTER TABLE `log` ADD `ids` text;