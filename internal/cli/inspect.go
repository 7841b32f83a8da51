package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/status/terminal"
	"github.com/bufferbridge/bufferbridge/starter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// subject is a scheduler whose brokers a command reads itself, so that no key or body passes through Temporal.
type subject struct {
	config *config.Scheduler
	// status has only the time zone if the config comes from the files.
	status starter.Status
	// source is not open.
	source broker.Source
	target driver.TargetClient
}

// configOrigin says where a command may take a scheduler's config from.
type configOrigin bool

const (
	// runningOnly is for a command that tells what a signal would do. The files might name another buffer.
	runningOnly    configOrigin = false
	runningOrFiles configOrigin = true
)

// withSubject calls use with the named scheduler, and then disconnects.
func (a *app) withSubject(ctx context.Context, name string, origin configOrigin, secrets secret.Store, use func(subject) error) error {
	status, err := a.runningStatus(ctx, name)
	if err != nil && origin == runningOrFiles {
		entry, errFiles := a.loadOne(name, offline)
		if errFiles != nil {
			return errors.Join(err, errFiles)
		}
		warn("going by the config files: " + err.Error())
		status = starter.Status{}
		status.Config = entry.Scheduler
		status.Timezone = entry.Scheduler.Timezone
	} else if err != nil {
		return err
	}
	clients := a.newClients(secrets)
	defer clients.Close()
	buffer, target, err := clients.For(status.Config)
	if err != nil {
		return fmt.Errorf("cannot read the topics of scheduler %q: %w", name, err)
	}
	source, err := buffer.NewSource(ctx, driver.Lane{Config: status.Config}, secrets)
	if err != nil {
		return fmt.Errorf("this command needs the buffer's secrets as a worker does: %w", err)
	}
	defer source.Close()
	return use(subject{config: status.Config, status: status, source: source, target: target})
}

// runningStatus returns a scheduler's status, with the config that is in force.
func (a *app) runningStatus(ctx context.Context, name string) (status starter.Status, _ error) {
	err := a.withStarter(ctx, func(s starter.Starter) error {
		statuses, err := s.StatusesFor(ctx, workflows.StatusRequest{WithConfig: true}, name)
		if err == nil {
			status = statuses[0]
		}
		return err
	})
	if err == nil && status.Config == nil {
		err = fmt.Errorf("no worker has told the config of scheduler %q, whose state is %q", name, status.State)
	}
	return status, err
}

func warn(text string) { fmt.Fprintln(os.Stderr, terminal.Printable(text)) }

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// canAsk reports whether someone can see a question and answer it.
func canAsk() bool { return isTerminal(os.Stdin) && isTerminal(os.Stderr) }

var errDeclined = errors.New("nothing was changed")

// confirm asks a question on the terminal, and returns errDeclined unless the answer is yes.
func confirm(ctx context.Context, question string) error {
	fmt.Fprint(os.Stderr, terminal.Printable(question)+" [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		return errDeclined
	case answer := <-answers:
		if answer != "y" && answer != "yes" {
			return errDeclined
		}
		return nil
	}
}

// progressBar shows how far the reading of one topic after another has come. It draws only on a terminal.
type progressBar struct {
	topic string
	bar   *progressbar.ProgressBar
}

// show takes a total of 0 for one that is not known.
func (p *progressBar) show(topic string, read, total int64) {
	if topic != p.topic {
		p.clear()
		p.topic = topic
		if total == 0 {
			total = -1
		}
		if isTerminal(os.Stderr) {
			p.bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionShowCount(),
				progressbar.OptionSetDescription(terminal.Printable(topic)), progressbar.OptionThrottle(100*time.Millisecond),
				progressbar.OptionClearOnFinish(), progressbar.OptionSetSpinnerChangeInterval(0))
		}
	}
	if p.bar != nil {
		_ = p.bar.Set64(read) // A bar that cannot be drawn must not end the search.
	}
}

func (p *progressBar) clear() {
	if p.bar != nil {
		_ = p.bar.Finish()
	}
	*p = progressBar{}
}
