<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the jars of a RocketMQ 4 server for dev/stack. It builds nothing. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>bufferbridge</groupId>
  <artifactId>rocketmq4-server</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <properties>
    <rocketmq4.version>4.9.7</rocketmq4.version>
  </properties>

  <dependencyManagement>
    <dependencies>
      <!-- Without this import, RocketMQ's own pins and exclusions would not govern deep dependencies. -->
      <dependency>
        <groupId>org.apache.rocketmq</groupId>
        <artifactId>rocketmq-all</artifactId>
        <version>${rocketmq4.version}</version>
        <type>pom</type>
        <scope>import</scope>
      </dependency>
    </dependencies>
  </dependencyManagement>

  <dependencies>
    <dependency>
      <groupId>org.apache.rocketmq</groupId>
      <artifactId>rocketmq-broker</artifactId>
      <version>${rocketmq4.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.rocketmq</groupId>
      <artifactId>rocketmq-namesrv</artifactId>
      <version>${rocketmq4.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.rocketmq</groupId>
      <artifactId>rocketmq-tools</artifactId>
      <version>${rocketmq4.version}</version>
    </dependency>
  </dependencies>
</project>
