import { BUILT_IN } from "./followers.ts";
import { jdbcSuite } from "./jdbc-suite.ts";

jdbcSuite(async (service) => {
  // The table comes with its first use.
  await service.ok("GET", "/v1/discovery");
  return {
    connection: { url: BUILT_IN.url },
    sql: (text) => service.d1Sql(text),
    quote: (name) => `"${name}"`,
    writes: "WITH x AS (SELECT 1) DELETE FROM cdc_subscriptions RETURNING subscribe_table_name",
    crash: () => service.d1Sql("ALTER TABLE cdc_subscriptions RENAME TO away"),
    start: () => service.d1Sql("ALTER TABLE away RENAME TO cdc_subscriptions"),
    stop() {},
  };
});
