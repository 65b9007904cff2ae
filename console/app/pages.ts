import type { ComponentType } from "react";
import { Access } from "../pages/access/access.tsx";
import { Connections } from "../pages/connections.tsx";
import { Cost } from "../pages/cost.tsx";
import { Discovery } from "../pages/discovery.tsx";
import { Explore } from "../pages/explore/explore.tsx";
import { AddData } from "../pages/first-data/first-data.tsx";
import { GroupPage } from "../pages/groups/group.tsx";
import { Groups } from "../pages/groups/groups.tsx";
import { Overview } from "../pages/overview/overview.tsx";
import { PipePage } from "../pages/pipes/pipe.tsx";
import { Pipes } from "../pages/pipes/pipes.tsx";
import { DatabaseRegions } from "../pages/regions/database.tsx";
import { Regions } from "../pages/regions/regions.tsx";
import { Rejections } from "../pages/rejections.tsx";
import { Sql } from "../pages/sql/sql.tsx";
import { Tail } from "../pages/tail/tail.tsx";
import { Topics } from "../pages/topics.tsx";
import type { IconName } from "../ui/icon.tsx";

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

interface Section {
  readonly heading?: string;
  readonly pages: readonly PageEntry[];
}

export const MENU: readonly Section[] = [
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
      {
        path: "/pipes",
        title: "Pipes",
        icon: "pipe",
        View: Pipes,
        ItemView: PipePage,
        needsSystem: true,
      },
      { path: "/topics", title: "Topics", icon: "topic", View: Topics, needsSystem: true },
      {
        path: "/subscriptions",
        title: "Consumer groups",
        icon: "group",
        View: Groups,
        ItemView: GroupPage,
      },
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
      {
        path: "/regions",
        title: "Regions",
        icon: "database",
        View: Regions,
        ItemView: DatabaseRegions,
      },
      {
        path: "/connections",
        title: "Connections",
        icon: "plug",
        View: Connections,
        needsSystem: true,
      },
      { path: "/rejections", title: "Refused writes", icon: "refused", View: Rejections },
      { path: "/cost", title: "Cost", icon: "cost", View: Cost, needsSystem: true },
      { path: "/access", title: "Users and tokens", icon: "user", View: Access },
    ],
  },
];

export const PAGES: readonly PageEntry[] = MENU.flatMap(({ pages }) => pages);
