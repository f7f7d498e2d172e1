// Where the data comes from: the service, or the report that this page holds.

function reportSource(report) {
  return {
    only: report.run.run_id,
    run: async () => report,
    texts: async () => report.texts,
    patch: async (_, seq) => report.patches[seq].map((piece) => report.pieces[piece]).join(""),
  };
}

function serviceSource() {
  async function ask(path, body) {
    const token = sessionStorage.getItem("token");
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    const post = body && {
      method: "POST",
      headers: { ...headers, "Content-Type": "application/json" },
      body: JSON.stringify(body),
    };
    const response = await fetch(path, post ?? { headers }).catch(() => {
      throw new Error("jevbox is not answering. This page continues when it is back.");
    });
    if (response.status === 401) {
      throw new Error("The token is missing or wrong. Open the link that jevbox printed.");
    }
    const answer = await response.json().catch(() => ({}));
    if (response.ok) return answer;
    throw new Error(pretty(answer.detail ?? answer.error ?? `HTTP ${response.status}`));
  }
  const run = (id) => `runs/${encodeURIComponent(id)}`;
  return {
    runs: (limit) => ask(`view/runs?limit=${limit}`),
    run: (id, after) => ask(`view/${run(id)}?after=${after}`),
    compare: (ids) => ask(`view/compare?${new URLSearchParams(ids.map((id) => ["run", id]))}`),
    texts: (id, seq) => ask(`view/${run(id)}/texts/${seq}`),
    patch: (id, seq) => ask(`view/${run(id)}/patch/${seq}`),
    post: (id, verb, body) => ask(`${run(id)}/${verb}`, body),
  };
}

const embedded = JSON.parse(document.getElementById("report").textContent);
const source = embedded ? reportSource(embedded) : serviceSource();
