// Package layout checks that the manual and the code refer only to what exists, and that imports run one way.
package layout

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	project = os.DirFS("../..")

	codeBlock = regexp.MustCompile("(?s)```.*?```")
	heading   = regexp.MustCompile(`(?m)^#+ (.+)$`)
	// notInAnchor matches what GitHub leaves out when it makes an anchor from a heading.
	notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)

	link       = regexp.MustCompile(`\]\(([^):]+)\)`)
	sourcePath = regexp.MustCompile("`((?:activities|broker|deploy|dev|e2e|internal|starter|worker|workflows)/[a-z0-9_./-]+)`")
	pagePath   = regexp.MustCompile(`(?:^|[^\w/]|\.\./)(docs/[\w/-]+\.\w+(?:#[\w-]+)?)`)
)

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) {
	for _, page := range files(t, ".md") {
		for _, target := range matches(link, prose(t, page)) {
			if strings.HasPrefix(target, "#") {
				target = path.Base(page) + target
			}
			assertExists(t, page, path.Join(path.Dir(page), target))
		}
	}
}

func TestEverySourceFileThatTheManualNamesExists(t *testing.T) {
	for _, page := range files(t, ".md") {
		for _, target := range matches(sourcePath, prose(t, page)) {
			assertExists(t, page, path.Clean(target))
		}
	}
}

func TestEveryPageThatTheCodeNamesExists(t *testing.T) {
	for _, file := range files(t, "", ".go", ".html", ".js", ".json", ".lua", ".sh", ".tmpl", ".yaml", ".yml") {
		for _, target := range matches(pagePath, read(t, file)) {
			assertExists(t, file, target)
		}
	}
}

// assertExists checks a path from the project's root, and its anchor if it has one.
func assertExists(t *testing.T, from, target string) {
	t.Helper()
	file, anchor, hasAnchor := strings.Cut(target, "#")
	_, err := fs.Stat(project, file)
	assert.NoError(t, err, "%s refers to %s", from, target)
	if err == nil && hasAnchor {
		assert.Contains(t, anchors(t, file), anchor, "%s refers to %s", from, target)
	}
}

func anchors(t *testing.T, page string) (found []string) {
	t.Helper()
	for _, title := range matches(heading, prose(t, page)) {
		kept := notInAnchor.ReplaceAllString(strings.ToLower(title), "")
		found = append(found, strings.ReplaceAll(kept, " ", "-"))
	}
	return found
}

// files lists the project's files that have one of the extensions. It leaves out what git and the builds put there.
func files(t *testing.T, extensions ...string) (found []string) {
	t.Helper()
	err := fs.WalkDir(project, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (name == ".git" || name == "dist"):
			return fs.SkipDir
		case entry.Type().IsRegular() && name != "bufferbridge" && slices.Contains(extensions, path.Ext(name)):
			found = append(found, name)
		}
		return nil
	})
	require.NoError(t, err)
	require.NotEmpty(t, found)
	return found
}

// matches returns the first group of each match.
func matches(pattern *regexp.Regexp, text string) (found []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// prose returns a page without its blocks of code, in which a comment would look like a heading.
func prose(t *testing.T, page string) string {
	t.Helper()
	return codeBlock.ReplaceAllString(read(t, page), "")
}

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := fs.ReadFile(project, file)
	require.NoError(t, err)
	return string(text)
}
