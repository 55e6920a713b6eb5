/* For LD_PRELOAD: makes each sync take DELAY_US longer, as on a cloud disk. */
#define _GNU_SOURCE
#include <sys/syscall.h>
#include <unistd.h>

int fsync(int descriptor) {
    usleep(DELAY_US);
    return syscall(SYS_fsync, descriptor);
}

int fdatasync(int descriptor) {
    usleep(DELAY_US);
    return syscall(SYS_fdatasync, descriptor);
}
