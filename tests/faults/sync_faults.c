/* For LD_PRELOAD: a sync stalls or fails while a file of that name is in the folder SWITCHES. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int faulty(long call, int descriptor) {
    while (access(SWITCHES "/stall", F_OK) == 0) {
        close(creat(SWITCHES "/stalled", 0600));
        usleep(5000);
    }
    if (access(SWITCHES "/fail", F_OK) == 0) {
        errno = EIO;
        return -1;
    }
    return syscall(call, descriptor);
}

int fsync(int descriptor) { return faulty(SYS_fsync, descriptor); }

int fdatasync(int descriptor) { return faulty(SYS_fdatasync, descriptor); }
