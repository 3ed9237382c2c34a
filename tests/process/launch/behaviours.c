/* Programs that notice a careless supervisor. Usage: behaviours MODE */
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline))
static int *volatile nowhere;
static volatile int counts[65], faulting;

static pthread_t start(void *(*work)(void *)) { pthread_t thread; pthread_create(&thread, 0, work, 0); return thread; }
static void *idle(void *unused) { pause(); return unused; }

static void *fault(void *unused) { faulting = 1; *nowhere = 1; return unused; }
FUNCTION void race_to_exit(void) {
  for (int count = 0; count < 20; count++) start(idle);
  start(fault);
  while (!faulting) {}
  usleep(1000000);
  write(1, "<saved>\n", 8);
}

/* The fault comes while another process's crash is being read. */
static void *fault_later(void *unused) { usleep(200000); return fault(unused); }
FUNCTION void race_during_a_capture(void) {
  start(fault_later);
  if (!fork()) fault(0);
  while (!faulting) usleep(10000);
  usleep(1000000);
  write(1, "<saved>\n", 8);
}

/* Counts every signal that can be caught, until SIGRTMAX comes. */
static void count(int number) { counts[number]++; }
static void count_all(void) { for (int number = 1; number < 65; number++) signal(number, count); }
FUNCTION void signals(void) {
  count_all();
  puts("<ready>");
  while (!counts[SIGRTMAX]) usleep(10000);
  usleep(400000); /* a second copy of any would have come by now */
  for (int number = 1; number < 65; number++) if (counts[number]) printf("<%d:%d>\n", number, counts[number]);
}

/* Takes its signal with no handler, so that no tracer sees it arrive. */
FUNCTION void waits_for_signal(void) {
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, SIGTERM);
  sigprocmask(SIG_BLOCK, &wanted, 0);
  puts("<ready>");
  sigwaitinfo(&wanted, 0);
  printf("<again:%d>\n", sigtimedwait(&wanted, 0, &(struct timespec){0, 400000000}) > 0);
}

static volatile int first_width, last_width;
static void measure(int number) {
  struct winsize size;
  ioctl(1, TIOCGWINSZ, &size);
  last_width = size.ws_col;
  if (!counts[number]++) first_width = size.ws_col;
}
FUNCTION void resize(void) {
  signal(SIGWINCH, measure);
  puts("<ready>");
  while (last_width != 61) usleep(10000);
  usleep(300000);
  printf("<last:%d> {first:%d times:%d}\n", last_width, first_width, counts[SIGWINCH]);
}

static void forbid_getppid(unsigned action) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, action),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules});
}
FUNCTION void *forbidden_call(void *unused) { counts[0] = getppid(); return unused; }
FUNCTION void seccomp_process(void) { forbid_getppid(SECCOMP_RET_KILL_PROCESS); start(idle); pthread_join(start(forbidden_call), 0); }
FUNCTION void seccomp_thread(void) { forbid_getppid(SECCOMP_RET_KILL_THREAD); pthread_join(start(forbidden_call), 0); }

/* The child fills it, so the pages are not in this process's page table. */
FUNCTION void shared_memory(void) {
  char *shared = mmap((void *)0x500000000, 8 << 20, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  if (!fork()) { memset(shared + (4 << 20), 'Q', 4096); _exit(0); }
  wait(0);
  *nowhere = 1;
}

/* One signal is handled and long past; the handler of the next raises it again. */
static void raise_again(int number) { signal(number, SIG_DFL); raise(number); }
FUNCTION void second_signal(void) { raise(SIGABRT); counts[0]++; }
FUNCTION void two_handled(void) { signal(SIGTRAP, count); raise(SIGTRAP); signal(SIGABRT, raise_again); second_signal(); counts[0]++; }

int main(int count, char **arguments) {
  setvbuf(stdout, 0, _IOLBF, 0);
#define MODE(name) if (!strcmp(arguments[1], #name)) name();
  MODE(race_to_exit) MODE(signals) MODE(waits_for_signal) MODE(resize) MODE(seccomp_process) MODE(seccomp_thread)
  MODE(shared_memory) MODE(two_handled) MODE(race_during_a_capture)
  return 0;
}
