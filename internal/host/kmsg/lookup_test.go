package kmsg_test

import (
	"testing"
	"testing/synctest"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/kmsg"
	"github.com/fabricwarden/fabricwarden/internal/xid"
)

func TestASlowLookupDelaysOnlyTheReaderOfItsXid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := (&kernel{}).write(inRing, "NVRM: Xid (PCI:0000:91:00): 119, pid=7, name=train, Timeout")
		log := k.log()
		procAnswers := make(chan struct{})
		log.DescribeJob = func(job check.Job, _ check.Uptime) check.Job {
			<-procAnswers
			job.SlurmJob = "42"
			return job
		}
		// The first reader starts the lookup, and the second finds it under way.
		readings := make(chan kmsg.Reading, 2)
		for range cap(readings) {
			go func() {
				reading, _ := log.Reader(xid.ResetRequired).Read(kmsg.Boot)
				readings <- reading
			}()
			synctest.Wait()
		}

		k.write(inRing, "nvidia-nvswitch3: SXid (PCI:0000:06:00.0): 20034, Fatal, Link 48")
		if other, _ := log.Reader(xid.SwitchFatal).Read(kmsg.Boot); len(other.Events) != 1 {
			t.Errorf("during the lookup, another check got %+v", other.Events)
		}

		close(procAnswers)
		for range cap(readings) {
			if events := (<-readings).Events; len(events) != 1 || events[0].Job.SlurmJob != "42" {
				t.Errorf("got %+v, want one Xid with its Slurm job", events)
			}
		}
		if recent, _ := log.Recent(0); recent[0].Job.SlurmJob != "42" {
			t.Errorf("the list of events has %+v", recent[0].Job)
		}
	})
}
