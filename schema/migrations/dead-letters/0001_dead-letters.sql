-- The JSON in these tables has new kinds of schema, which an earlier release must not overlook.
SELECT 1;
