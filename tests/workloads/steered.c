/*
 * Usage: steered CPU. Sends itself datagrams for ever, on the loopback of a network namespace of
 * its own, and has that CPU receive them. If it is idle, it does so in the idle task's softirqs.
 */
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#include "workload.h"

int main(int argc, char **argv)
{
    if (unshare(CLONE_NEWNET | CLONE_NEWNS) || mount("", "/", "", MS_REC | MS_PRIVATE, NULL) ||
        mount("sysfs", "/mnt", "sysfs", 0, NULL))
        abort();
    FILE *steering = fopen("/mnt/class/net/lo/queues/rx-0/rps_cpus", "we");
    if (!steering || fprintf(steering, "%x", 1U << number_argument(argc, argv, 1)) < 0 ||
        fclose(steering))
        abort();

    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    struct sockaddr_in self = {AF_INET, htons(9), {htonl(INADDR_LOOPBACK)}, {0}};
    if (ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}) ||
        bind(fd, (struct sockaddr *)&self, sizeof(self)))
        abort();
    for (;;)
        sendto(fd, "", 1, 0, (struct sockaddr *)&self, sizeof(self));
}
