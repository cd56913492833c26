// Usage: node compiling.js CPU_MS. Keeps compiling new functions, and runs each until it is hot.
const limit = Number(process.argv[2]) * 1000;
const used = () => process.cpuUsage().user + process.cpuUsage().system;

let sum = 0;
for (let n = 0; used() < limit; n++) {
  const fresh = new Function(`return function generated${n}(x) {
    for (let i = 0; i < 20000; i++) x = (x * 31 + ${n}) | 0;
    return x;
  }`)();
  for (let call = 0; call < 100; call++) sum = fresh(sum);
}
