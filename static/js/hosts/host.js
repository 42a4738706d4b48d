// A host's page: the line that starts its agent, and the wait for that agent.
import { element, mark } from "../dom.js";
import { getJson } from "../poll.js";
import "./copy.js";
import { refresh } from "./live.js";

const join = document.getElementById("join");
let timer;

async function awaitAgent(issued) {
  const host = await getJson(`/api/v1/hosts/${encodeURIComponent(join.dataset.host)}`).catch(() => ({}));
  clearTimeout(timer);
  if (!(Date.parse(host.last_seen) > issued)) return (timer = setTimeout(awaitAgent, 2000, issued));
  const next = element("a", { href: "/setup" }, "Back to set-up");
  document.getElementById("joined").replaceChildren(mark("ok"), element("span", {}, "The agent has joined. ", next));
  refresh();
}

join?.addEventListener("answered", (event) => {
  event.preventDefault();
  const line = document.getElementById("line");
  line.querySelector("pre").textContent = event.detail.command;
  line.hidden = false;
  document.getElementById("joined").replaceChildren(mark("pending"), "Waiting for the agent");
  awaitAgent(Date.parse(event.detail.issued));
});
