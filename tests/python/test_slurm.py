"""A script under `rfaas slurm run`, in the real Slurm that tests/slurm/private-cluster starts."""

import os

from support import BUILD, run_script


def test_an_unchanged_script_runs_on_every_node_of_a_job(tmp_path):
    assert "RFAAS_TEST_SLURM" in os.environ, "run it through private-cluster"
    (tmp_path / "model.py").write_text("def square(x):\n return x * x\n")
    text = """
        import os, time, model, rfaas

        def node_of_manager(folder):
            open(f"{folder}/held-{os.getpid()}", "w").close()
            while sum(name.startswith("held-") for name in os.listdir(folder)) < 4:
                time.sleep(0.01)
            with open(f"/proc/{os.getppid()}/environ") as variables:
                return next(one for one in variables.read().split("\\0") if one.startswith("SLURMD_NODENAME="))

        with rfaas.Executor() as pool:
            print(sum(pool.map(model.square, range(1000))))
            print(*sorted(pool.map(node_of_manager, [os.getcwd()] * 4)))
    """
    job = ["salloc", "--nodes=2", "--ntasks-per-node=1", "--cpus-per-task=2", "--mem=1000"]
    variables = {**os.environ, "HOME": str(tmp_path), "XDG_STATE_HOME": str(tmp_path / "state")}
    printed = run_script(tmp_path, text, [*job, BUILD / "bin/rfaas", "slurm", "run", "--"], env=variables)
    assert printed.split() == ["332833500", *["SLURMD_NODENAME=n1"] * 2, *["SLURMD_NODENAME=n2"] * 2]
