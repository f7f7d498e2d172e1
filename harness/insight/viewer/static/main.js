// The list of runs, choosing the page, keeping it current, and the keyboard.

const POLL = 500; // ms
const OFFERED = 6; // a list of at most this many runs can be seen side by side

class ListView {
  constructor() {
    this.limit = 200;
    this.runs = [];
    this.search = h("input", {
      type: "search",
      placeholder: "Filter  ( / )",
      "aria-label": "Filter runs",
      input: () => this.draw(),
    });
    this.rows = h("div.rows", { "data-empty": "No runs to show. Try: jevbox demo" });
    this.compare = h("a.aside", { hidden: true }, "Compare these");
    this.more = h(
      "button.more",
      { click: () => (this.limit *= 4), hidden: true },
      "Show older runs",
    );
    this.element = h(
      "div",
      h("header", h("div.title", h("span.brand", "jevbox"), h("h1", "Runs"))),
      h("section.card.log", h("div.tools", this.search, this.compare), this.rows, this.more),
    );
    document.title = "Runs · jevbox";
  }

  update(runs) {
    if (JSON.stringify(runs) === JSON.stringify(this.runs)) return;
    this.runs = runs;
    this.more.hidden = runs.length < this.limit;
    this.draw();
  }

  draw() {
    const focused = document.activeElement.hash;
    const wanted = this.search.value.trim().toLowerCase();
    const matches = ({ run_id, title, agent, standing, state }) =>
      `${run_id} ${title} ${agent ?? ""} ${standing} ${state}`.toLowerCase().includes(wanted);
    const row = (run) =>
      h(
        "a.listed",
        { href: `#run=${run.run_id}` },
        h("span", pill(run.standing, run.tone)),
        h("span.line", run.title, run.agent && run.agent !== run.title && ` (${run.agent})`),
        h("code", run.state),
        h("code", run.run_id),
        h("small", date(run.created)),
      );
    const listed = this.runs.filter(matches);
    fill(this.rows, listed.map(row));
    const ids = listed.filter((run) => run.kind === "agent").map((run) => run.run_id);
    this.compare.hidden = ids.length < 2 || ids.length > OFFERED;
    this.compare.href = `#compare=${ids.reverse()}`;
    [...this.rows.children].find((link) => link.hash === focused)?.focus();
  }
}

let current = null; // the view that is showing
let visit = 0; // tells a loop that its page has been left

async function route() {
  const address = new URLSearchParams(location.hash.slice(1));
  let arriving = address.has("token"); // by the link that jevbox printed
  if (arriving) {
    sessionStorage.setItem("token", address.get("token"));
    address.delete("token"); // so that it is not bookmarked or copied with the link
    history.replaceState(null, "", `#${address}`);
  }
  const [page, trouble] = ["page", "trouble"].map((id) => document.getElementById(id));
  const mine = ++visit;
  const name = source.only ?? address.get("run");
  const compared = !name && address.get("compare")?.split(",");
  let view = name ? null : compared ? new CompareView() : new ListView();
  current = null;
  fill(page, view?.element);
  while (mine === visit) {
    try {
      const news = await (name
        ? source.run(view?.run.run_id ?? name, view?.events.length ?? 0)
        : compared
          ? source.compare(compared)
          : source.runs(view.limit));
      if (mine !== visit) return;
      if (arriving && news.rivals && !news.run.approval) {
        return location.replace(`#compare=${news.run.run_id}`);
      }
      arriving = false;
      if (view) view.update(news);
      else fill(page, (current = view = new RunView(news)).element);
      trouble.hidden = true;
    } catch (error) {
      const back = (name || compared) && h("a", { href: "#" }, "All runs");
      if (mine === visit) fill(trouble, error.message, " ", back).hidden = false;
    }
    if (source.only) return;
    await new Promise((wake) => setTimeout(wake, name && !document.hidden ? POLL : 4 * POLL));
  }
}

function onKey(press) {
  if (press.ctrlKey || press.metaKey || press.altKey) return;
  if (press.target.matches("input")) return press.key === "Escape" && press.target.blur();
  const [tabs, step] = [current?.tabs ?? [], { ArrowLeft: -1, ArrowRight: 1 }[press.key]];
  const beside =
    step &&
    press.target.role === "tab" &&
    tabs.at((tabs.indexOf(current.tab) + step) % tabs.length);
  const tab = beside || tabs[press.key - 1];
  if (tab) {
    current.select(tab.name);
    tab.button.focus();
  } else if (press.key === "/") {
    press.preventDefault();
    document.querySelector("input[type=search]")?.focus();
  } else if (press.key === "j" || press.key === "k") {
    const rows = [...document.querySelectorAll(".rows > details > summary, a.listed")];
    rows[rows.indexOf(document.activeElement) + (press.key === "j" ? 1 : -1)]?.focus();
  }
}

addEventListener("hashchange", route);
addEventListener("keydown", onKey);
route();
