// Written by `npm run schema`.
import m0000 from "./0000_region.sql";
import m0001 from "./0001_region.sql";
import m0002 from "./0002_region.sql";
import m0003 from "./0003_region.sql";
import m0004 from "./0004_region.sql";
import m0005 from "./0005_region.sql";
import journal from "./meta/_journal.json";

export default { journal, migrations: { m0000, m0001, m0002, m0003, m0004, m0005 } };
