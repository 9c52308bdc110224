// Asks for the same user and password as any other client gives.

import { type Login, logIn } from "./api.js";
import { box, element, failure } from "./dom.js";

export function loginPage(onLogin: (login: Login) => void, reason?: string): HTMLElement {
  const user = element("input", { value: "root", autocomplete: "username", required: true });
  const password = element("input", { type: "password", autocomplete: "current-password" });
  const problem = box("", reason && failure(reason));
  const onsubmit = (event: Event): void => {
    event.preventDefault();
    logIn(user.value, password.value).then(onLogin, (cause) =>
      problem.replaceChildren(failure(cause)),
    );
  };
  return element(
    "form",
    { className: "login", onsubmit },
    brand(),
    element("label", {}, "User", user),
    element("label", {}, "Password", password),
    element("button", { className: "primary" }, "Log in"),
    problem,
  );
}

export function brand(): HTMLElement {
  return element("h1", {}, element("img", { src: "/console/icon.svg", alt: "" }), "Nerite");
}
