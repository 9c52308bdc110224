// The console: a login, and then its pages. The token and the draft last as long as the tab.

import { type Login, Session } from "./api.js";
import { box, button, element } from "./dom.js";
import { brand, loginPage } from "./login-page.js";
import { queryPage } from "./query-page.js";
import { activityPage, jobsPage, nodesPage, pythonPage } from "./watch-pages.js";

const LOGIN_KEY = "login";

function showLogin(reason?: string): void {
  sessionStorage.removeItem(LOGIN_KEY);
  window.onhashchange = null;
  document.body.replaceChildren(loginPage(showPages, reason));
}

function showPages(login: Login): void {
  sessionStorage.setItem(LOGIN_KEY, JSON.stringify(login));
  const main = element("main");
  const session = new Session(login, (reason) => main.isConnected && showLogin(reason));
  // It is made once, so that a statement goes on while another page is looked at.
  const query = queryPage(session);
  const pages = [
    { name: "Query", hash: "#query", make: () => query },
    { name: "Activity", hash: "#activity", make: activityPage },
    { name: "Index jobs", hash: "#jobs", make: jobsPage },
    { name: "Python", hash: "#python", make: pythonPage },
    { name: "Nodes", hash: "#nodes", make: nodesPage },
  ];
  const links = pages.map(({ name, hash }) => element("a", { href: hash }, name));
  const showPage = (): void => {
    const page = pages.find(({ hash }) => hash === location.hash) ?? pages[0];
    for (const link of links) link.ariaCurrent = link.hash === page?.hash ? "page" : null;
    main.replaceChildren(page?.make(session) ?? query);
  };
  const logOut = async (): Promise<void> => {
    // The token is forgotten here even if the server cannot be told.
    await session.logOut().catch(() => {});
    sessionStorage.clear();
    showLogin();
  };
  const account = box("account", `${login.user} · ${login.version}`, button("Log out", logOut));
  const header = element("header", {}, brand(), element("nav", {}, ...links), account);
  document.body.replaceChildren(header, main);
  window.onhashchange = showPage;
  showPage();
}

const kept = sessionStorage.getItem(LOGIN_KEY);
if (kept) showPages(JSON.parse(kept));
else showLogin();
