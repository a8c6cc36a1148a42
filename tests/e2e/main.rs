//! Plimsoll behind a real control plane on loopback, a fresh one for each test.
#![cfg(test)]

mod harness;
#[path = "../support/mod.rs"]
mod support;

mod audit;
mod capacity;
mod check;
mod class_access;
mod class_switches;
mod control_plane;
mod demo;
mod doctor;
mod drivers;
mod explain;
mod free_finalizers;
mod hive_admission;
mod hive_controller;
mod hive_hub;
mod hooks_in_company;
mod production;
mod reconciler;
mod sick_api_server;
mod statefulset_resize;
mod storage_classes;
mod tracing;
mod upgrade;
mod workload_hooks;
