"""Does a worker's work on the test's own thread."""

from django.utils.module_loading import autodiscover_modules

from reliant.lib import jobs


def run_jobs():
    """Run what is queued, and what that queues, but nothing that is scheduled for later."""
    autodiscover_modules("tasks")
    while tasks := [(queue, task) for queue in jobs.THREADS if (task := queue.dequeue())]:
        for queue, task in tasks:
            queue.execute(task)


def run_sweeps():
    autodiscover_modules("tasks")
    for sweep in jobs.SWEEPS:
        sweep()
    run_jobs()
