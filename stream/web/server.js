// What the page asks of the server outside an interview, and why the server might not answer.

const GREETING_MS = 8000;

/** The access token: the server's secret, or an expiring one. A link may carry it as #token=... */
export const access = { token: "" };

export function takeTokenFromAddress() {
  const fragment = location.hash.slice(1).replace(/[+&]/g, encodeURIComponent); // a secret may hold these, or a lone %
  const token = new URLSearchParams(fragment).get("token");
  if (!token) return false;
  access.token = token;
  history.replaceState(null, "", location.pathname + location.search);
  return true;
}

export function openSocket(fields) {
  const socket = new WebSocket(new URL("v1/stream", location.href).href.replace(/^http/, "ws"));
  socket.addEventListener("open", () => socket.send(JSON.stringify({ type: "start", ...fields, token: access.token })));
  return socket;
}

/** A browser hides why a socket failed, so ask again by plain HTTP. Gives a trouble: `code` and `message`. */
export async function diagnose() {
  const response = await fetch("v1/stream", { signal: AbortSignal.timeout(GREETING_MS) }).catch(() => null);
  if (response?.status === 503) return { code: "overloaded" };
  return { code: response?.status === 426 ? "refused" : "unreachable" };
}

/** Gives the server's `ready`, which says what its model is, or throws a trouble. No audio is sent. */
export function greet() {
  const socket = openSocket({ encoding: "s16le", sample_rate: 16000 });
  const answer = new Promise((resolve, reject) => {
    setTimeout(() => reject({ code: "silent" }), GREETING_MS);
    socket.onclose = () => diagnose().then(reject);
    socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      (message.type === "ready" ? resolve : reject)(message);
    };
  });
  return answer.finally(() => hangUp(socket));
}

export function hangUp(socket) {
  socket.onopen = socket.onmessage = socket.onclose = null;
  socket.close();
}
