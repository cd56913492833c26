// Usage: node calling.js CPU_MS. JavaScript that calls C++, which calls JavaScript again.
function jsLeaf(x) {
  for (let i = 0; i < 3000; i++) x = (x * 31 + i) | 0;
  return x;
}

function jsReviver(key, value) {
  return jsLeaf(key.length);
}

function jsOuter(text) {
  return JSON.parse(text, jsReviver);
}

const text = JSON.stringify(Array(100).fill(1));
const used = () => process.cpuUsage().user + process.cpuUsage().system;
while (used() < Number(process.argv[2]) * 1000) jsOuter(text);
