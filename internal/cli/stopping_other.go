//go:build !unix

package cli

func allowBackgroundRead() {}
