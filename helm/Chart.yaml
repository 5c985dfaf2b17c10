apiVersion: v2
name: annal
description: One stack of Annal, a multi-region audit log and timeline service
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [audit-log, timeline, kafka, postgresql]
