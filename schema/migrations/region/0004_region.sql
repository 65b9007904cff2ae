ALTER TABLE `files` ADD `added` integer GENERATED ALWAYS AS (json_extract(entry, '$.added')) VIRTUAL;--> statement-breakpoint
ALTER TABLE `files` ADD `removed` integer GENERATED ALWAYS AS (json_extract(entry, '$.removed')) VIRTUAL;--> statement-breakpoint
ALTER TABLE `files` ADD `released_at` integer GENERATED ALWAYS AS (json_extract(entry, '$.releasedAt')) VIRTUAL;--> statement-breakpoint
ALTER TABLE `files` ADD `damaged` integer GENERATED ALWAYS AS (json_extract(entry, '$.damaged')) VIRTUAL;--> statement-breakpoint
ALTER TABLE `files` ADD `position` integer GENERATED ALWAYS AS (json_extract(entry, '$.file.version') + (1 - json_extract(entry, '$.file.sequence')) * 1099511627776) VIRTUAL;--> statement-breakpoint
ALTER TABLE `files` ADD `progress_index` integer GENERATED ALWAYS AS (json_extract(entry, '$.file.progressIndex')) VIRTUAL;--> statement-breakpoint
ALTER TABLE `files` ADD `start_time` integer GENERATED ALWAYS AS (CAST(json_extract(entry, '$.file.range.start') AS INTEGER)) VIRTUAL;--> statement-breakpoint
ALTER TABLE `files` ADD `end_time` integer GENERATED ALWAYS AS (CAST(json_extract(entry, '$.file.range.end') AS INTEGER)) VIRTUAL;--> statement-breakpoint
ALTER TABLE `files` ADD `span` integer GENERATED ALWAYS AS (length(CAST(end_time - start_time AS INTEGER))) VIRTUAL;--> statement-breakpoint
-- A retired file that a pin holds has no time of release.
UPDATE `files` SET entry = json_set(entry, '$.releasedAt', NULL)
WHERE removed IS NOT NULL AND EXISTS (SELECT 1 FROM file_pins WHERE edition >= added AND edition < removed);--> statement-breakpoint
CREATE INDEX `files_by_position` ON `files` (`position`) WHERE position IS NOT NULL;--> statement-breakpoint
CREATE INDEX `files_by_progress` ON `files` (`progress_index`,`position`) WHERE position IS NOT NULL;--> statement-breakpoint
CREATE INDEX `files_by_start` ON `files` (`span`,`start_time`) WHERE span IS NOT NULL;--> statement-breakpoint
CREATE INDEX `files_by_end` ON `files` (`span`,`end_time`) WHERE span IS NOT NULL;--> statement-breakpoint
CREATE INDEX `files_unused` ON `files` (`released_at`) WHERE position IS NULL OR removed IS NOT NULL;--> statement-breakpoint
CREATE INDEX `files_damaged` ON `files` (`damaged`) WHERE damaged = 1 AND removed IS NULL;--> statement-breakpoint
UPDATE `file_state` SET state = (
	SELECT json_set(state, '$.fileCount', count(*), '$.fileBytes', coalesce(sum(json_extract(entry, '$.file.bytes')), 0))
	FROM files WHERE position IS NOT NULL AND removed IS NULL
);--> statement-breakpoint
ALTER TABLE `file_pins` ADD `file_count` integer DEFAULT 0 NOT NULL;--> statement-breakpoint
UPDATE `file_pins` SET file_count = (
	SELECT count(*) FROM files WHERE position IS NOT NULL AND added <= edition AND (removed IS NULL OR removed > edition)
);--> statement-breakpoint
ALTER TABLE `table_devices` RENAME TO `unsorted_devices`;--> statement-breakpoint
CREATE TABLE `table_devices` (
	`key` text NOT NULL,
	`added` integer NOT NULL,
	`part` integer NOT NULL,
	`removed` integer,
	`removed_at` integer,
	`attributes` text NOT NULL,
	PRIMARY KEY(`key`, `added`, `part`)
) WITHOUT ROWID;--> statement-breakpoint
-- A device was a JSON array, with the number of any further part after it. This is `sortKeyOf`:
-- control characters are escaped while they are JSON, and U+E000 to U+FFFF by their first byte.
INSERT INTO `table_devices` (key, added, part, attributes)
SELECT (
	SELECT group_concat(CASE type WHEN 'null' THEN char(1) ELSE char(2) || replace(replace(replace(value,
		char(1114111), char(1114111, 3)),
		CAST(x'EE' AS TEXT), char(1114111) || CAST(x'EE' AS TEXT)),
		CAST(x'EF' AS TEXT), char(1114111) || CAST(x'EF' AS TEXT)) END, '')
	FROM json_each(replace(replace(replace(replace(replace(rtrim(device, '0123456789'),
		'\\', '\u005c'),
		'\u0003', '\u0003\u0006'),
		'\u0002', '\u0003\u0005'),
		'\u0001', '\u0003\u0004'),
		'\u0000', '\u0003\u0003'))
), 0, CAST(substr(device, length(rtrim(device, '0123456789')) + 1) AS INTEGER), attributes
FROM `unsorted_devices`;--> statement-breakpoint
DROP TABLE `unsorted_devices`;--> statement-breakpoint
CREATE INDEX `table_devices_removed` ON `table_devices` (`removed`) WHERE removed IS NOT NULL;--> statement-breakpoint
ALTER TABLE `devices` ADD `sort_key` text;--> statement-breakpoint
ALTER TABLE `devices` ADD `shape` text;--> statement-breakpoint
CREATE INDEX `devices_in_order` ON `devices` (`sort_key`);--> statement-breakpoint
CREATE INDEX `devices_by_shape` ON `devices` (`shape`,`sort_key`);
