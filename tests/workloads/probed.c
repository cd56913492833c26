/* Once its input ends, reaches a function, a USDT probe and a tracepoint 300 and 100 times. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the header's own name
#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

__attribute__((section(".probes"))) volatile unsigned short shop_order_semaphore;

__attribute__((noinline)) static void probed_work(void)
{
    getppid();
    kill(getpid(), SIGWINCH);
    if (shop_order_semaphore)
        STAP_PROBE(shop, order);
}

__attribute__((noinline)) static void often(void)
{
    for (int i = 0; i < 300; i++)
        probed_work();
}

__attribute__((noinline)) static void rarely(void)
{
    for (int i = 0; i < 100; i++)
        probed_work();
}

int main(void)
{
    while (getchar() != EOF)
        continue;
    often();
    rarely();
    return 0;
}
