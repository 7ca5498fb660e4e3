//! FIGRET's dataset of four Meta pods, with the optima that its authors computed.

use glbd_te::{Dataset, ReadOptions, Solver, Training, Tuning, evaluate};

#[test]
#[ignore = "needs FIGRET's Facebook_pod_a"]
fn the_optimum_is_the_published_one_and_learned_beats_its_rivals() {
    let Some(source) = glbd_testkit::test_data("te/Facebook_pod_a") else {
        return;
    };
    let copy = tempfile::TempDir::new().unwrap();
    let without_answers = format!(
        "cp -r --no-preserve=mode '{}'/. '{1}' && rm '{1}'/*/*.opt",
        source.display(),
        copy.path().display()
    );
    glbd_testkit::sh(&without_answers);
    let dataset = Dataset::read(copy.path(), ReadOptions::default()).unwrap();
    let training = Training::new(dataset.network(), dataset.training());
    let solvers = [
        Solver::Optimum,
        Solver::Plain,
        Solver::Hedging,
        Solver::Learned,
    ];
    let planners =
        solvers.map(|solver| training.planner(solver, Tuning::default(), 1, &()).unwrap());
    let evaluation = evaluate(&dataset, dataset.network(), &planners, &()).unwrap();
    let [optimum, plain, hedging, learned] = &evaluation.solvers[..] else {
        panic!()
    };

    let answers = ["test/5.opt", "test/6.opt"]
        .map(|file| std::fs::read_to_string(source.join(file)).unwrap());
    let answers: Vec<f64> = answers
        .join("\n")
        .split_whitespace()
        .map(|word| word.parse().unwrap())
        .collect();
    assert_eq!(answers.len(), optimum.utilizations.len());
    for (ours, published) in optimum.utilizations.iter().zip(answers) {
        assert!((ours - published).abs() < 1e-4, "{ours} is not {published}");
    }
    for solver in &evaluation.solvers {
        println!(
            "{} {} {} {}",
            solver.name, solver.mean_ratio, solver.p99_ratio, solver.settings
        );
    }
    assert!(learned.mean_ratio < hedging.mean_ratio && hedging.mean_ratio < plain.mean_ratio);
    assert!(learned.p99_ratio < plain.p99_ratio);
}
