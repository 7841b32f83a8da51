package testenv

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

// SmallDisk returns a folder on a disk of its own, or skips the test.
func SmallDisk(tb testing.TB, mebibytes int) string {
	tb.Helper()
	disk := tb.TempDir()
	output, err := exec.Command("mount", "-t", "tmpfs", "-o", fmt.Sprintf("size=%dm", mebibytes), "tmpfs", disk).CombinedOutput()
	if err != nil {
		tb.Skipf("needs Linux and root, to mount a small disk: %s", output)
	}
	tb.Cleanup(func() { require.NoError(tb, exec.Command("umount", disk).Run()) })
	return disk
}
