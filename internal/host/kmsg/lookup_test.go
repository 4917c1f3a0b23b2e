package kmsg_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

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

func TestAStormOfHarmlessXidsDoesNotCostAFatalOneItsJob(t *testing.T) {
	k := &kernel{}
	for i := range 4 * kmsg.Batch {
		k.write(inRing, fmt.Sprintf("NVRM: Xid (PCI:0000:3a:00): 13, pid=%d, name=x, Graphics Exception", 100+i))
		if i == 2*kmsg.Batch {
			k.write(inRing, "NVRM: Xid (PCI:0000:91:00): 119, pid=7, name=train, Timeout")
		}
	}
	synctest.Test(t, func(t *testing.T) {
		log := k.log()
		log.DescribeJob = func(job check.Job, _ check.Uptime) check.Job {
			time.Sleep(time.Millisecond)
			job.SlurmJob = "42"
			return job
		}
		reading, err := log.Reader(xid.ResetRequired).Read(kmsg.Boot)
		if err != nil || len(reading.Events) != 1 || reading.Events[0].Job.SlurmJob != "42" {
			t.Errorf("got %+v and %v", reading.Events, err)
		}
		time.Sleep(time.Minute)
	})
}
