// Package repair carries out repairs. Package recovery decides when, and keeps the record.
//
// Start with attempt.go, which has the one function that every repair goes through, and then read the file of a
// strategy, such as fabricreset.go, for its steps.
//
// # Steps and debts
//
// A repair first takes the node apart, in steps, and then puts it together again by paying debts. Each step declares
// what the node is owed once that step has begun, and this is on disk before the step runs. The same code in pay.go
// pays the debts after a success, after a failure, after a restart of the agent and after a reboot. A step is never run
// a second time, since its guards are too old by then.
//
// # Example
//
// A link of gpu2 goes down on a node where Fabric Manager and nvidia-persistenced run, and fabric-reset is allowed.
//
//	step                        adds to the debts
//	save the evidence
//	take the GPU lock           release the lock
//	look for jobs
//	stop nvidia-persistenced    start it; turn persistence mode on
//	look for jobs again
//	stop Fabric Manager         start it with no reset; prove the node
//	turn persistence mode off
//	nvidia-smi -r               wait until the reset has ended
//
// When the reset has worked, the wait is struck off and the start with no reset becomes an ordinary start. The debts
// are then paid in a fixed order: Fabric Manager, the clients, persistence mode, the site's after_reset, the lock. A
// fresh poll must show the link up, and last comes the proof, which copies real bytes between all GPUs.
//
// If a step fails, the steps after it are skipped, and whatever has been stopped or changed is put back. An attempt
// that has failed does not try after_reset or the proof. Those, and any debt that could not be paid, go to the
// incident, are reported as REPAIR_UNPROVED or SERVICE_NOT_RESTORED, and are retried with a backoff.
//
// If the agent dies while it stops Fabric Manager, the next agent finds that step in the state. It does not go on to
// the reset. It fails the attempt, starts nvidia-persistenced, and turns persistence mode on. If Fabric Manager is down
// it starts that first, once no job or check objects. From Hopper on, such a start with no reset raises
// FABRIC_STATE_STALE. A new attempt must then pass every guard anew.
//
// If the agent dies during nvidia-smi -r, the reset goes on, because it runs as a systemd unit of its own. The next
// agent waits for that unit, reads its result, and pays the debts as the first agent would have.
//
// # Concurrency
//
// The [Runner] is one goroutine, which takes turns with the agent's loop: see turn.go.
package repair
