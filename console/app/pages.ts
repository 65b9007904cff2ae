import type { ComponentType } from "react";
import { Explore } from "../pages/explore/explore.tsx";
import { AddData } from "../pages/first-data/first-data.tsx";
import { Sql } from "../pages/sql/sql.tsx";
import type { IconName } from "../ui/icon.tsx";
import { Access } from "../unported/pages/access.tsx";
import { Discovery } from "../unported/pages/discovery.tsx";
import { Overview } from "../unported/pages/overview.tsx";
import { Pipes } from "../unported/pages/pipes.tsx";
import { Rejections } from "../unported/pages/rejections.tsx";
import { Subscriptions } from "../unported/pages/subscriptions.tsx";
import { Tail } from "../unported/pages/tail.tsx";

export interface PageEntry {
  readonly path: string;
  readonly title: string;
  readonly icon: IconName;
  readonly View: ComponentType;
  /** Shows one item of the page's list, at `path` + "/view". */
  readonly ItemView?: ComponentType;
  /** Left out of the menu for others. The service is what refuses them. */
  readonly needsSystem?: boolean;
}

export const MENU: readonly { readonly heading?: string; readonly pages: readonly PageEntry[] }[] =
  [
    { pages: [{ path: "/", title: "Overview", icon: "overview", View: Overview }] },
    {
      heading: "Data",
      pages: [
        { path: "/explore", title: "Explore", icon: "chart", View: Explore },
        { path: "/sql", title: "SQL", icon: "terminal", View: Sql },
        { path: "/add-data", title: "Add data", icon: "upload", View: AddData },
      ],
    },
    {
      heading: "Delivery",
      pages: [
        { path: "/pipes", title: "Pipes", icon: "pipe", View: Pipes, needsSystem: true },
        { path: "/subscriptions", title: "Topics and groups", icon: "topic", View: Subscriptions },
        { path: "/tail", title: "Live tail", icon: "pulse", View: Tail },
        {
          path: "/discovery",
          title: "Discovery",
          icon: "compass",
          View: Discovery,
          needsSystem: true,
        },
      ],
    },
    {
      heading: "Operations",
      pages: [
        { path: "/rejections", title: "Refused writes", icon: "refused", View: Rejections },
        { path: "/access", title: "Users and tokens", icon: "user", View: Access },
      ],
    },
  ];

export const PAGES: readonly PageEntry[] = MENU.flatMap(({ pages }) => pages);
