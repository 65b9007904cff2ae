import { expect, test } from "vitest";
import { AccountStore } from "../../../durable-objects/accounts/account-store.ts";
import { Tickets } from "../../../durable-objects/accounts/tickets.ts";

test("the edition changes whenever a ticket ends without a statement", () => {
  let [rows, password] = [new Map(), "first"];
  const storage = {
    kv: { get: (key) => rows.get(key), put: (key, value) => rows.set(key, value), list: () => [] },
  };
  const [store, tickets] = [new AccountStore(storage), new Tickets(storage, () => password)];
  const expectToEnd = (ticket, change) => {
    const edition = tickets.edition(store);
    expect(new Tickets(storage, () => password).holder(ticket, store)).not.toBeNull();
    change();
    expect(new Tickets(storage, () => password).holder(ticket, store)).toBeNull();
    expect(tickets.edition(store)).not.toBe(edition);
  };

  expectToEnd(tickets.issue({ kind: "root" }), () => {
    password = "second";
  });

  const earlier = new Map(rows);
  store.addToken("digest", { id: "1", user: "root" });
  expectToEnd(tickets.issue({ kind: "token", digest: "digest" }), () => {
    rows = earlier;
  });
});
