//! The command on DynamoDB.

use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use crate::{
    fixture::*,
    supervision::{STUBBORN, are_dead},
    support::{Dynoxide, eventually},
};

fn with_dynamodb<'a>(command: &'a mut Command, endpoint: &str) -> &'a mut Command {
    command.args(["--store", "dynamodb://leases"]).env("AWS_ENDPOINT_URL_DYNAMODB", endpoint);
    command.envs([("AWS_REGION", "us-east-1"), ("AWS_ACCESS_KEY_ID", "fake"), ("AWS_SECRET_ACCESS_KEY", "fake")])
}

#[cfg(feature = "component")]
#[test]
fn a_failed_command_resumes_on_dynamodb_and_the_component() {
    let (folder, server) = (Folder::new(), Dynoxide::start());
    let mut command = folder.command("--keys $(a);b --component");
    crate::run::assert_resumes(&folder, with_dynamodb(command.arg(crate::support::component_file()), &server.endpoint));
}

#[test]
fn missing_aws_settings_are_named() {
    let (folder, server) = (Folder::new(), Dynoxide::start());
    for (variable, words) in [("AWS_ACCESS_KEY_ID", "valid AWS credentials"), ("AWS_REGION", "AWS_REGION")] {
        let mut command = folder.command("--keys a");
        with_dynamodb(&mut command, &server.endpoint).env_remove(variable).args(["--", "true"]);
        folder.spawn(&mut command).fails(1, words);
    }
}

#[test]
fn an_unreachable_store_is_named_and_waited_for() {
    let (folder, socket) = (Folder::new(), tokio::net::TcpSocket::new_v4().unwrap());
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let (mut command, endpoint) = (folder.command("--keys a"), format!("http://{}", socket.local_addr().unwrap()));
    let worker = folder.spawn(with_dynamodb(&mut command, &endpoint).args(["--", "true"]));
    worker.logs("waiting for the store");
    worker.logs(&endpoint);
}

#[test]
fn an_outage_kills_the_group_and_the_worker_recovers() {
    let (folder, server) = (Folder::new(), Dynoxide::start());
    let mut command = folder.command("--keys a --lease-duration 3s");
    let worker = folder.spawn(with_dynamodb(&mut command, &server.endpoint).args(["--", "sh", "-c", STUBBORN]));
    let pids = folder.lines("pids", 1).remove(0);
    kill_process(Pid::from_child(&server.process), Signal::STOP).unwrap();
    worker.logs("will try the store again");
    eventually("the group is dead", || are_dead(&pids));
    kill_process(Pid::from_child(&server.process), Signal::CONT).unwrap();
    folder.lines("pids", 2);
}
