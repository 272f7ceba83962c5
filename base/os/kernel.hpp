#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

// Numbers that the headers of glibc 2.28 and Linux 4.18 lack. A kernel of that age refuses them,
// and each use allows for that. System calls as new as these have one number on all our
// architectures.

#ifndef SYS_pidfd_send_signal
#define SYS_pidfd_send_signal 424
#endif
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#endif
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif
#ifndef F_SEAL_FUTURE_WRITE
#define F_SEAL_FUTURE_WRITE 0x10
#endif
