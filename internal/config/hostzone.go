package config

import (
	"fmt"
	"time"

	"github.com/thlib/go-timezone-local/tzlocal"
)

// hostZone gives the IANA name of this host's zone. A workflow needs the name: workers elsewhere
// cannot see this host's clock.
func hostZone() (string, error) {
	name, err := tzlocal.RuntimeTZ()
	if err == nil && name != "" && CheckZone(name) == nil {
		return name, nil
	}
	// A container often has no zone files at all.
	if abbreviation, _ := time.Now().Zone(); abbreviation == "UTC" {
		return "UTC", nil
	}
	return "", fmt.Errorf("this host's zone has no IANA name: %q", name)
}
