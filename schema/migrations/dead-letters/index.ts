// Written by `npm run schema`.
import m0000 from "./0000_kept.sql";
import m0001 from "./0001_dead-letters.sql";
import journal from "./meta/_journal.json";

export default { journal, migrations: { m0000, m0001 } };
