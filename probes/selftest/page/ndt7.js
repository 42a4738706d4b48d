// An ndt7 client. Each function reports {seconds, bytes} as it goes, and returns its socket.

const SUBPROTOCOL = "net.measurementlab.ndt.v7";
const FIRST_BYTES = 1 << 13;
const LARGEST_BYTES = 1 << 20;

export function socketUrl(path) {
  return `${location.protocol === "https:" ? "wss" : "ws"}://${location.host}${path}`;
}

function open(direction, key, counter, onProgress) {
  const socket = new WebSocket(socketUrl(`/ndt/v7/${direction}?meshglass_visit=${key}`), SUBPROTOCOL);
  socket.binaryType = "arraybuffer"; // a Blob may be written to disk
  socket.onmessage = ({ data }) => {
    if (typeof data !== "string") return;
    const info = JSON.parse(data).TCPInfo;
    onProgress({ seconds: info.ElapsedTime / 1e6, bytes: info[counter] });
  };
  return socket;
}

export function download(key, onProgress) {
  return open("download", key, "BytesAcked", onProgress);
}

export function upload(key, onProgress) {
  const noise = new Uint8Array(LARGEST_BYTES);
  for (let at = 0; at < noise.length; at += 65536) crypto.getRandomValues(noise.subarray(at, at + 65536));
  let size = FIRST_BYTES;
  let queued = 0;
  let began;

  // A background tab's timers run once a second, so the server's messages top the queue up too, by enough to last.
  function topUp() {
    if (socket.readyState !== WebSocket.OPEN) return;
    const sent = queued - socket.bufferedAmount;
    const perSecond = sent / Math.max(0.05, (performance.now() - began) / 1000);
    const wanted = Math.min(64 << 20, Math.max(16 * size, perSecond * (document.hidden ? 0.5 : 0.2)));
    while (socket.bufferedAmount < wanted && socket.readyState === WebSocket.OPEN) {
      socket.send(noise.subarray(0, size));
      queued += size;
    }
    while (size < LARGEST_BYTES && size * 128 <= sent) size *= 2;
  }

  const socket = open("upload", key, "BytesReceived", (progress) => {
    topUp();
    onProgress(progress);
  });
  socket.onopen = () => {
    began = performance.now();
    const timer = setInterval(topUp, 4);
    socket.onclose = () => clearInterval(timer);
    topUp();
  };
  return socket;
}
