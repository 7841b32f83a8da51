// Package workflows has the Scheduler workflow, which decides when lanes run. It is deterministic and
// does no I/O; messages never pass through it.
//
// A change that alters the commands of a released workflow must be guarded with workflow.GetVersion.
// The tests replay the histories in testdata to enforce that.
//
// The names of its signals and queries, and their JSON, are stable. The Go names here are not a stable API.
package workflows

import "strings"

// Type is the workflow's type name.
const Type = "Scheduler"

// The signals. SignalUpdateConfig takes a config. The others take a Control, which is optional for pause, resume, stop
// and redrive.
const (
	SignalUpdateConfig = "update-config"
	SignalPause        = "pause"
	SignalResume       = "resume"
	SignalStop         = "stop"
	SignalOverride     = "override"
	SignalRelease      = "release"
	SignalRedrive      = "redrive"
	SignalSeek         = "seek"
	SignalSkip         = "skip"
	// SignalCancelled only records a count. The command cancel removes the messages itself.
	SignalCancelled = "cancelled"
	// These two only record who has paused or resumed a key in the store. They do not name it.
	SignalKeyPaused  = "key-paused"
	SignalKeyResumed = "key-resumed"
)

// ActorHeader is the header of a signal that says who sent it, in plain text.
const ActorHeader = "bufferbridge-actor"

// The queries. QueryStatus takes a StatusRequest or nothing, and returns a Status.
// QueryConfig returns the JSON that SignalUpdateConfig takes.
// QueryHistory takes a HistoryRequest or nothing, and returns a History.
const (
	QueryStatus  = "status"
	QueryConfig  = "config"
	QueryHistory = "history"
)

// The keys of the workflow's memo, which can be read when no worker is running. Each holds a string.
const (
	MemoFileDigest = "file_digest"
	MemoTimezone   = "timezone"
	MemoBuffer     = "buffer"
	MemoStopReason = "stop_reason"
	MemoQuotas     = "quotas"
)

// The memo of a scheduler's activities.Registration has those keys, and these.
const (
	// MemoPause is the JSON of a KeptPause, or null.
	MemoPause = "pause"
	// MemoEndedRun is the id of the run whose end the registration describes. It is empty if the scheduler was running.
	MemoEndedRun = "ended_run"
)

const idPrefix = "scheduler/"

// ID returns the workflow id of a scheduler.
func ID(name string) string { return idPrefix + name }

// Name returns the scheduler that a workflow id stands for, or "" if it is not such an id.
func Name(id string) string {
	if name, ok := strings.CutPrefix(id, idPrefix); ok {
		return name
	}
	return ""
}

// Origin is added to a config's JSON to say that it comes from a file.
type Origin struct {
	File *File `json:"x-file,omitempty"`
	// Quotas is the MemoQuotas of a workflow that has ended. It keeps a restart of the scheduler from resetting a
	// quota.
	Quotas string `json:"x-quotas,omitempty"`
	// History is the result of a workflow that has ended, which the new one continues.
	History *History `json:"x-history,omitempty"`
	// Pause is the pause of a workflow that has ended, which goes on in the new one.
	Pause *KeptPause `json:"x-pause,omitempty"`
}

// File identifies a config file's content.
type File struct {
	Digest string `json:"digest"`
	// Force applies the file even if it is the one last applied, undoing changes made by signal, and a stop.
	Force bool `json:"force,omitempty"`
}
