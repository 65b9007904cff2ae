// Written by `npm run schema`.
import m0000 from "./0000_catalog.sql";
import m0001 from "./0001_catalog.sql";
import m0002 from "./0002_catalog.sql";
import m0003 from "./0003_catalog.sql";
import journal from "./meta/_journal.json";

export default { journal, migrations: { m0000, m0001, m0002, m0003 } };
