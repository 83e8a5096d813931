-- "1\t\\N\n"
CREATE READABLE EXTERNAL TEMP TABLE ext ("id" integer, "name" text) LOCATION ('gpfdist://host:8080/path') FORMAT 'TEXT' (NEWLINE 'LF') ENCODING 'UTF8' LOG ERRORS SEGMENT REJECT LIMIT 5 ROWS;

-- "0\t2\twhole\toslo\n1\t3\t\\N\t\\N\n2\t4\tpartial\t\\N\n3\t5\t\\N\t\\N\n"
CREATE TEMP TABLE stage (streamctl_shape integer, "id" integer, "name" text, "city" text) ON COMMIT DELETE ROWS DISTRIBUTED BY (id);
DELETE FROM "public"."items" t USING stage s WHERE s.streamctl_shape IN (0, 1) AND t."id" = s."id";
INSERT INTO "public"."items" ("id", "name", "city") SELECT s."id", s."name", s."city" FROM stage s WHERE s.streamctl_shape = 0;
UPDATE "public"."items" t SET "name" = s."name" FROM stage s WHERE s.streamctl_shape = 2 AND t."id" = s."id";
INSERT INTO "public"."items" ("id", "name") SELECT s."id", s."name" FROM stage s WHERE s.streamctl_shape = 2 AND NOT EXISTS (SELECT 1 FROM "public"."items" t WHERE t."id" = s."id");
UPDATE "public"."items" t SET "city" = DEFAULT FROM stage s WHERE s.streamctl_shape = 3 AND t."id" = s."id";

-- "0\t6\t\\N\t\\N\n1\t7\t\\N\t\\N\n"
CREATE TEMP TABLE stage (streamctl_shape integer, "id" integer, "name" text, "city" text) ON COMMIT DELETE ROWS DISTRIBUTED BY (id);
DELETE FROM "public"."items" t USING stage s, stage o WHERE s.streamctl_shape = 1 AND o.streamctl_shape IN (0) AND t."id" = s."id" AND NOT (t."id" = o."id") AND EXISTS (SELECT 1 FROM "public"."items" t WHERE t."id" = o."id");
UPDATE "public"."items" t SET "id" = s."id" FROM stage s, stage o WHERE s.streamctl_shape = 1 AND o.streamctl_shape IN (0) AND t."id" = o."id";

-- "0\t7\t\\N\t\\N\n"
CREATE TEMP TABLE stage (streamctl_shape integer, "id" integer, "name" text, "city" text) ON COMMIT DELETE ROWS DISTRIBUTED BY (id);
INSERT INTO "public"."items" ("id") SELECT s."id" FROM stage s WHERE true AND NOT EXISTS (SELECT 1 FROM "public"."items" t WHERE t."id" = s."id");

-- "0\t4\tpartial\t\\N\n1\t5\t\\N\t\\N\n"
CREATE TEMP TABLE stage (streamctl_shape integer, "id" integer, "name" text, "city" text) ON COMMIT DELETE ROWS DISTRIBUTED BY (id);
INSERT INTO stage SELECT -1, s."id", s."name", t."city" FROM "public"."partitioned" t, stage s WHERE s.streamctl_shape = 0 AND t."id" = s."id";
DELETE FROM "public"."partitioned" t USING stage s WHERE s.streamctl_shape = 0 AND t."id" = s."id";
INSERT INTO "public"."partitioned" ("id", "name", "city") SELECT s."id", s."name", s."city" FROM stage s WHERE s.streamctl_shape = -1;
INSERT INTO "public"."partitioned" ("id", "name") SELECT s."id", s."name" FROM stage s WHERE s.streamctl_shape = 0 AND NOT EXISTS (SELECT 1 FROM "public"."partitioned" t WHERE t."id" = s."id");
INSERT INTO stage SELECT -2, s."id", t."name", s."city" FROM "public"."partitioned" t, stage s WHERE s.streamctl_shape = 1 AND t."id" = s."id";
DELETE FROM "public"."partitioned" t USING stage s WHERE s.streamctl_shape = 1 AND t."id" = s."id";
INSERT INTO "public"."partitioned" ("id", "name") SELECT s."id", s."name" FROM stage s WHERE s.streamctl_shape = -2;

