// Package notify keeps systemd told: that the agent is ready, what its status is, and that it is alive.
package notify

import (
	"context"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/fabricwarden/fabricwarden/agent/report"
)

// Output sends READY with the first status, and STATUS at each change.
func Output() report.Output {
	var shown string
	return report.Output{Name: "the status for systemd", Send: func(_ context.Context, u report.Update) error {
		headline := u.Status.Headline()
		if headline == shown {
			return nil
		}
		message := "STATUS=" + headline
		if shown == "" {
			message = daemon.SdNotifyReady + "\n" + message
		}
		_, err := daemon.SdNotify(false, message)
		if err == nil {
			shown = headline
		}
		return err
	}}
}

// Watchdog feeds systemd's watchdog for as long as alive returns, until ctx ends.
func Watchdog(ctx context.Context, alive func(context.Context) error) {
	const feedsPerPeriod = 3
	period, _ := daemon.SdWatchdogEnabled(false)
	for period > 0 && alive(ctx) == nil {
		_, _ = daemon.SdNotify(false, daemon.SdNotifyWatchdog)
		select {
		case <-ctx.Done():
		case <-time.After(period / feedsPerPeriod):
		}
	}
}
