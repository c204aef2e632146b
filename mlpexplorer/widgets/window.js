// The browser side of Window: the address bar, and the connection to the server.

const LOOK_EVERY = 2000; // ms
const PATIENCE = 8000; // ms for an answer; a busy server is not a lost one

function followAddress(model) {
  const address = () => {
    const url = new URL(location.href);
    for (const [name, value] of Object.entries(model.place)) url.searchParams.set(name, value);
    return url.href;
  };
  history.replaceState(null, "", address());
  // The server's answer to Back may come after the next Back, and must not enter the history then.
  let asked = [];
  model.on("place", () => {
    const answered = asked.indexOf(address());
    asked = answered < 0 ? [] : asked.slice(answered + 1);
    if (answered < 0 && address() !== location.href) history.pushState(null, "", address());
  });
  addEventListener("popstate", () => {
    asked.push(location.href);
    model.send_msg(Object.fromEntries(new URLSearchParams(location.search)));
  });
}

function followConnection() {
  const notice = document.createElement("dialog"); // while it is open, nothing else on the page responds
  notice.className = "connection-lost";
  notice.role = "alertdialog";
  notice.innerHTML = "<b>The server does not answer.</b> What this page shows may be out of date. Reconnecting…";
  notice.addEventListener("keydown", (event) => event.key === "Escape" && event.preventDefault());
  document.body.append(notice);

  // One of the server's small files, as asking for the page would open a session.
  const probe = document.querySelector("script[src*='bokeh-widgets']").src;
  const answers = () => fetch(probe, { method: "HEAD", cache: "no-store", signal: AbortSignal.timeout(PATIENCE) })
    .then((reply) => reply.ok, () => false);
  let lost = false;
  Bokeh.documents[0].on_event("connection_lost", () => {
    lost = true;
    notice.showModal();
  });
  // A cut cable closes no socket, so ask. A new session reads its state from the address and the workspace.
  (async function look() {
    if (!document.hidden) {
      if (!(await answers())) notice.showModal();
      else if (lost) return location.reload();
      else notice.close();
    }
    setTimeout(look, LOOK_EVERY);
  })();
}

function render({ model }) {
  followAddress(model);
  followConnection();
}

export default { Window: { render } };
