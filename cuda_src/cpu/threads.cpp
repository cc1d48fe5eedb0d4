// The thread pool that all CPU kernels share. Workers start on first need, and again in a forked child.
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>

#include "cpu/common.h"

namespace pm {
namespace {

// A worker stays awake for some tens of microseconds: long enough to catch the next op of a chain, and too
// short to compete with BLAS.
constexpr int spins_before_sleep = 1500;

struct Job {
    TaskRange run;
    const void* context;
    i64 count, threads;
    i64 next = 0;
    int helpers = 0;
};

pthread_mutex_t in_use = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t posted = PTHREAD_COND_INITIALIZER;
Job* open_job = nullptr;
u64 jobs_posted = 0;
i64 workers = 0;
int callers_core = -1;
const i64* limit;  // `limit` in pmat/_process/threads.py.

void relax() {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#endif
}

// Or -1 if that is not known.
int current_core() {
#ifdef __linux__
    return sched_getcpu();
#else
    return -1;
#endif
}

// The system may wake a worker on the caller's core. Whatever it does there only holds the caller up.
bool is_in_the_way() {
    const int core = __atomic_load_n(&callers_core, __ATOMIC_RELAXED);
    return core >= 0 && core == current_core();
}

// Moves to another core, since Linux may leave a thread that runs so briefly where it is for many jobs.
void step_aside() {
#ifdef __linux__
    cpu_set_t allowed, others;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
        others = allowed;
        CPU_CLR(current_core(), &others);
        if (sched_setaffinity(0, sizeof others, &others) == 0) {
            sched_setaffinity(0, sizeof allowed, &allowed);
            return;
        }
    }
#endif
    sched_yield();
}

// Long runs of tasks come first, for the prefetcher, and short ones last, so that all threads end together.
void drain(Job& job) {
    i64 begin = __atomic_load_n(&job.next, __ATOMIC_RELAXED);
    while (begin < job.count) {
        const i64 end = begin + (job.count - begin + 2 * job.threads - 1) / (2 * job.threads);
        if (__atomic_compare_exchange_n(&job.next, &begin, end, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
            job.run(job.context, begin, end);
            begin = end;
        }
    }
}

void* work(void*) {
    fesetenv(FE_DFL_ENV);  // A thread inherits its creator's mode, which may flush subnormals.
    bool is_spare = false;
    for (u64 seen = 0;;) {
        for (int spins = is_spare || is_in_the_way() ? 0 : spins_before_sleep; spins > 0; --spins) {
            if (__atomic_load_n(&jobs_posted, __ATOMIC_RELAXED) != seen) break;
            relax();
        }
        pthread_mutex_lock(&lock);
        while (jobs_posted == seen) pthread_cond_wait(&posted, &lock);
        if (is_in_the_way()) {
            pthread_mutex_unlock(&lock);
            step_aside();
            pthread_mutex_lock(&lock);
        }
        seen = jobs_posted;
        // One that is still awake from a wider job stays out of this one, and goes to sleep.
        is_spare = open_job && __atomic_load_n(&open_job->helpers, __ATOMIC_RELAXED) + 1 >= open_job->threads;
        Job* job = is_spare ? nullptr : open_job;
        if (job) __atomic_add_fetch(&job->helpers, 1, __ATOMIC_RELAXED);
        pthread_mutex_unlock(&lock);
        if (job) {
            drain(*job);
            __atomic_sub_fetch(&job->helpers, 1, __ATOMIC_RELEASE);
        }
    }
}

// If the system refuses a thread, the others do its share.
void start_workers(i64 wanted) {
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);  // Signals belong to Python's threads.
    for (pthread_t thread; workers < wanted && pthread_create(&thread, nullptr, work, nullptr) == 0;
         ++workers) {
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

void forget_workers() {
    pthread_mutex_init(&in_use, nullptr);
    pthread_mutex_init(&lock, nullptr);
    pthread_cond_init(&posted, nullptr);
    open_job = nullptr;
    workers = 0;
}

__attribute__((constructor)) void watch_for_fork() { pthread_atfork(nullptr, nullptr, forget_workers); }

void set_open_job(Job* job) {
    pthread_mutex_lock(&lock);
    open_job = job;
    if (job) __atomic_add_fetch(&jobs_posted, 1, __ATOMIC_RELAXED);
    pthread_mutex_unlock(&lock);
}

}  // namespace

extern "C" void pm_set_limit(const i64* value) { limit = value; }

extern "C" void* pm_workspace() {
    alignas(cache_line) static __thread char workspace[workspace_bytes];
    return workspace;
}

extern "C" void pm_parallel(TaskRange run, const void* context, i64 count, i64 threads) {
    threads = smaller(threads, __atomic_load_n(limit, __ATOMIC_RELAXED));
    // When another Python thread has the pool, the cores are busy already.
    if (threads < 2 || count < 2 || pthread_mutex_trylock(&in_use) != 0) return run(context, 0, count);
    if (workers < threads - 1) start_workers(threads - 1);

    Job job{run, context, count, threads};
    __atomic_store_n(&callers_core, current_core(), __ATOMIC_RELAXED);
    set_open_job(&job);
    for (i64 helper = 1; helper < threads; ++helper) pthread_cond_signal(&posted);
    drain(job);
    // Workers that are late find no job, so nobody waits for them to wake.
    set_open_job(nullptr);
    for (int spin = 0; __atomic_load_n(&job.helpers, __ATOMIC_ACQUIRE) != 0; ++spin) {
        if (spin < spins_before_sleep) relax();
        else sched_yield();
    }
    pthread_mutex_unlock(&in_use);
}

}  // namespace pm
