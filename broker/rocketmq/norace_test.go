//go:build !race

package rocketmq

const raceDetector = false
