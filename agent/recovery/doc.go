// Package recovery decides which repair is due, and keeps the record of what repairs have done and still owe. It is
// pure: it reads no clock, does no I/O and never waits. Package repair asks it what to do, does that, and tells it the
// result.
//
// # Words
//
// The strategies form a ladder, from the gentlest to the hardest, and each one that could cure a finding is a rung for
// that finding. An attempt is one run of a strategy. A debt is something that an attempt must do before the node can
// be trusted again, such as starting a unit that it stopped, or the proof that the GPUs can exchange data. An incident
// lasts from the first attempt until the node is healthy and nothing is owed.
//
// # Example
//
// A site allows gpu-reset and fabric-reset, with max_attempts = 1, and gpu3 reports a fatal GPU_RESET_REQUIRED.
//
//  1. [Machine.Follow] sees the finding, and moves from healthy to degraded.
//  2. [Machine.Next] looks the finding up in cures, which gives gpu-reset on gpu3 and then fabric-reset on the node.
//     It returns gpu-reset, the lowest rung that has budget left.
//  3. A job holds gpu3, so a guard refuses. [Machine.Refuse] costs no attempt, and Next offers the same rung again
//     when the node changes or the poll interval has passed.
//  4. The job ends, and [Machine.Begin] moves to recovering. [Machine.BeginStep] and [Machine.EndStep] record each
//     step along with its debts, and [Machine.EndPayment] strikes those off.
//  5. The finding is still there afterwards, so the attempt fails. [Machine.Conclude] moves back to degraded and hands
//     the unpaid proof to the incident, which raises REPAIR_UNPROVED.
//  6. gpu-reset has used its budget, so Next returns fabric-reset. That works, and its proof of all GPUs also pays the
//     proof that was owed for gpu3. [Machine.Confirm] moves to healthy, and the incident closes.
//
// Had fabric-reset failed too, the state would be failed until an operator ran `fabricwarden clear`.
package recovery
