//! The built-in maps put every event of a resource on one timeline.

use serde_json::{Value, json};

use super::{build_mapped_format, import_file};

const TIME: &str = "2026-03-04T05:06:07Z";

fn import_event(map_name_or_toml: &str, event: &Value) -> Value {
    import_file(&build_mapped_format(map_name_or_toml), event.to_string()).parse_entries().remove(0)
}

/// Formats the subject of `entry`, or `-`, followed by its related references.
fn format_references(entry: &Value) -> String {
    let references = [&entry["subject"]].into_iter().chain(entry["related"].as_array().into_iter().flatten());
    let format_reference = |reference: &Value| match (reference["type"].as_str(), reference["id"].as_str()) {
        (Some(reference_type), Some(id)) => format!("{}={id}", reference_type.trim_start_matches("AWS::")),
        _ => "-".to_owned(),
    };
    references.map(format_reference).collect::<Vec<_>>().join(" ")
}

/// Each case is a line with the service, the operation and further members of the event, and then a line with the
/// expected references. `request` and `response` abbreviate the keys of the bodies.
const CLOUDTRAIL_CASES: &str = r#"
ec2 RunInstances "request":{"instancesSet":{"items":[{"imageId":"ami-1"}]}},"response":{"instancesSet":{"items":[{"instanceId":"i-1"},{"instanceId":"i-2"}]}}
    EC2::Instance=i-1 EC2::Instance=i-2 EC2::Image=ami-1
ec2 RunInstances "errorCode":"Denied","request":{"instancesSet":{"items":[{"imageId":"ami-1"}]}}
    - EC2::Image=ami-1
ec2 CreateTags "request":{"resourcesSet":{"items":[{"resourceId":"i-1"}]},"tagSet":{"items":[{"value":"i-0123abcd"}]}}
    EC2::Instance=i-1
ec2 CreateSecurityGroup "request":{"groupName":"web","vpcId":"vpc-1"},"response":{"groupId":"sg-1"}
    EC2::SecurityGroup=sg-1 EC2::VPC=vpc-1
ec2 DeleteFlowLogs "request":{"DeleteFlowLogsRequest":{"FlowLogId":{"content":"fl-1","tag":1}}}
    EC2::FlowLog=fl-1
ec2 CreateKeyPair "request":{"keyName":"ops"},"response":{"keyName":"ops","keyPairId":"key-1"}
    EC2::KeyPair=ops
ssm SendCommand "request":{"documentName":"Patch","targets":[{"values":["i-0123abcd"]}]}
    EC2::Instance=i-0123abcd SSM::Document=Patch
iam CreateRole "request":{"roleName":"deploy"},"response":{"role":{"roleId":"AROA1","arn":"arn:aws:iam::1:role/ci/deploy"}}
    IAM::Role=deploy
iam AttachRolePolicy "request":{"policyArn":"arn:aws:iam::aws:policy/Admin","roleName":"deploy"}
    IAM::Role=deploy IAM::Policy=arn:aws:iam::aws:policy/Admin
sts AssumeRole "resources":[{"type":"AWS::IAM::Role","ARN":"arn:aws:iam::1:role/ci/deploy"}],"response":{"assumedRoleUser":{"arn":"arn:aws:sts::1:assumed-role/deploy/run"}}
    IAM::Role=deploy IAM::Role=arn:aws:iam::1:role/ci/deploy
sts AssumeRole "request":{"roleArn":"arn:aws:iam::2:role/deploy","roleSessionName":"run"}
    IAM::Role=arn:aws:iam::2:role/deploy
iam UpdateUser "request":{"newUserName":"sam","userName":"lee"}
    IAM::User=lee IAM::User=sam
iam CreateAccessKey "request":{"userName":"lee"},"response":{"accessKey":{"accessKeyId":"AKIA1"}}
    IAM::User=lee IAM::AccessKey=AKIA1
iam ChangePassword "userIdentity":{"type":"IAMUser","userName":"lee"}
    IAM::User=lee
iam UpdateAccountPasswordPolicy "request":{"minimumPasswordLength":8}
    Organizations::Account=1
lambda UpdateFunctionCode20150331v2 "request":{"functionName":"arn:aws:lambda:eu-west-1:1:function:resize:live"}
    Lambda::Function=resize
cloudtrail StopLogging "request":{"name":"main"}
    CloudTrail::Trail=main
cloudtrail DeleteTrail "request":{"name":"arn:aws:cloudtrail:eu-west-1:1:trail/main"}
    CloudTrail::Trail=main
kms DisableKey "request":{"keyId":"k1"}
    KMS::Key=arn:aws:kms:eu-west-1:1:key/k1
secretsmanager DeleteSecret "request":{"secretId":"prod/db"},"response":{"arn":"arn:aws:secretsmanager:eu-west-1:1:secret:prod/db-Ab12Cd"}
    SecretsManager::Secret=prod/db
sqs DeleteQueue "request":{"queueUrl":"https://sqs.eu-west-1.amazonaws.com/1/jobs"}
    SQS::Queue=jobs
rds AddTagsToResource "request":{"resourceName":"arn:aws:rds:eu-west-1:1:db:orders"}
    RDS::DBInstance=orders
rds CreateDBSnapshot "request":{"dBInstanceIdentifier":"orders","dBSnapshotIdentifier":"nightly"}
    RDS::DBSnapshot=nightly RDS::DBInstance=orders
s3 PutBucketPolicy "request":{"bucketName":"logs","policy":""}
    S3::Bucket=arn:aws:s3:::logs
unlisted CreateWidgetPool "request":{"name":"blue"},"response":{"widgetPoolId":"wp1"}
    Unlisted::WidgetPool=wp1
unlisted TagResource "request":{"resourceArn":"arn:aws:unlisted:eu-west-1:1:widget-pool/wp1"}
    Unlisted::WidgetPool=wp1
secretsmanager PutResourcePolicy "request":{"secretId":"db"},"response":{"name":"db"}
    SecretsManager::Secret=db
elasticloadbalancing ApplySecurityGroupsToLoadBalancer "request":{"securityGroups":["sg-0123abcd"],"loadBalancerName":"web"}
    ElasticLoadBalancing::LoadBalancer=web EC2::SecurityGroup=sg-0123abcd
ssm CreateDocument "request":{"name":"Patch","versionName":"v1"}
    SSM::Document=Patch
unlisted SetConsolePassword "request":{"consolePassword":"hunter2","gatewayId":"g1"}
    Unlisted::Gateway=g1
unlisted DeleteWidget "request":{"widgetName":"","name":"HIDDEN_DUE_TO_SECURITY_REASONS"}
    Organizations::Account=1
glue PutDataCatalogEncryptionSettings "readOnly":false
    Organizations::Account=1
glue PutDataCatalogEncryptionSettings "readOnly":false,"errorCode":"Denied"
    -
glue GetDatabases "request":null
    -
signin ConsoleLogin "readOnly":false
    -
ssm CreateDocument "request":{"name":"Patch"},"response":{"documentDescription":{"name":"Patch","documentId":"d1"}}
    SSM::Document=Patch
codecommit CreateRepository "request":{"repositoryName":"app"},"response":{"repositoryMetadata":{"repositoryId":"r1"}}
    CodeCommit::Repository=app
xyz OpenChannel "resources":[{"type":"AWS::XYZ::Channel","ARN":"arn:aws:xyz:eu-west-1:1:channel/c1"}]
    XYZ::Channel=c1 XYZ::Channel=arn:aws:xyz:eu-west-1:1:channel/c1
appmesh CreateVirtualNode "request":{"virtualNodeName":"n1","meshName":"m1"},"response":{"virtualNode":{"metadata":{"arn":"arn:aws:appmesh:eu-west-1:1:mesh/m1/virtualNode/n1"}}}
    AppMesh::VirtualNode=n1
appmesh TagResource "request":{"resourceArn":"arn:aws:appmesh:eu-west-1:1:mesh/m1/virtualNode/n1"}
    AppMesh::VirtualNode=n1
"#;

#[test]
fn cloudtrail_map_finds_one_reference_for_each_resource() {
    let format = build_mapped_format("cloudtrail");
    let lines: Vec<_> = CLOUDTRAIL_CASES.trim().lines().collect();
    let mut mismatches = Vec::new();
    for [case, expected] in lines.as_chunks().0 {
        let (service, operation_and_members) = case.split_once(' ').unwrap();
        let (operation, members) = operation_and_members.split_once(' ').unwrap();
        let members = members
            .replace("\"request\"", "\"requestParameters\"")
            .replace("\"response\"", "\"responseElements\"");
        let event = format!(
            r#"{{"eventTime":"{TIME}","eventSource":"{service}.amazonaws.com","eventName":"{operation}",
                "awsRegion":"eu-west-1","recipientAccountId":"1",{members}}}"#
        );
        let actual = format_references(&import_file(&format, event).parse_entries()[0]);
        if actual != expected.trim() {
            mismatches.push(format!("{operation}: expected {}, got {actual}", expected.trim()));
        }
    }
    assert_eq!(mismatches, [""; 0]);
}

#[test]
fn cloudtrail_map_reads_no_reference_from_a_masked_key() {
    let map_toml = annal_ingest::maps::find_built_in_map("cloudtrail")
        .unwrap()
        .replace("\"sessionToken\"", "\"secretId\"");
    let event =
        json!({"eventTime": TIME, "eventName": "DeleteSecret", "requestParameters": {"secretId": "hunter2"}});
    assert!(!import_event(&map_toml, &event).to_string().contains("hunter2"));
}

#[test]
fn kubernetes_map_reads_a_generated_name_from_the_response() {
    let event = json!({"verb": "create", "requestReceivedTimestamp": TIME,
        "objectRef": {"resource": "pods", "namespace": "shop"},
        "requestObject": {"metadata": {"generateName": "web-"}}, "responseObject": {"metadata": {"name": "web-x7"}}});
    assert_eq!(format_references(&import_event("kubernetes", &event)), "pods=shop/web-x7 namespaces=shop");
}

#[test]
fn kubernetes_map_reads_a_status_code_that_is_text() {
    let event = json!({"verb": "get", "requestReceivedTimestamp": TIME, "responseStatus": {"code": "200"}});
    assert_eq!(import_event("kubernetes", &event)["outcome"], "success");
}

#[test]
fn github_map_reads_resources_under_data() {
    let expected = "team=o/t user=sam organization=o";
    let event = json!({"action": "team.add_member", "created_at": TIME, "user": "sam", "org": "o", "data": {"team": "o/t"}});
    assert_eq!(format_references(&import_event("github", &event)), expected);
    let csv_text =
        format!("action,actor,created_at,user,org,data.team\nteam.add_member,pat,{TIME},sam,o,o/t\n");
    assert_eq!(
        format_references(&import_file(&build_mapped_format("github"), csv_text).parse_entries()[0]),
        expected
    );
}

#[test]
fn empty_string_is_an_absent_value() {
    let event = json!({"eventTime": TIME, "eventName": "Authenticate", "errorCode": "",
        "userIdentity": {"type": "IdentityCenterUser", "arn": "", "userName": "", "onBehalfOf": {"userId": "u-42"}}});
    let entry = import_event("cloudtrail", &event);
    assert_eq!(entry["actor"], json!({"type": "IdentityCenterUser", "id": "u-42"}));
    assert_eq!(entry["outcome"], "success");

    let event = json!({"published": TIME, "eventType": "login",
        "actor": {"type": "", "id": "00u1", "displayName": "", "alternateId": "pat"}});
    assert_eq!(import_event("okta", &event)["actor"], json!({"type": "User", "id": "00u1", "name": "pat"}));

    let event = json!({"verb": "list", "requestReceivedTimestamp": "", "stageTimestamp": TIME,
        "user": {"username": "pat"}, "impersonatedUser": {"username": ""},
        "objectRef": {"resource": "nodes", "namespace": "", "name": ""}});
    let entry = import_event("kubernetes", &event);
    assert_eq!(format_references(&entry), "nodes=*");
    assert_eq!((&entry["actor"]["id"], entry.get("impersonator")), (&json!("pat"), None));

    let event =
        json!({"action": "git.clone", "@timestamp": "", "created_at": TIME, "repo": "", "repository": "o/r"});
    assert_eq!(format_references(&import_event("github", &event)), "repository=o/r");

    let event = json!({"id": 1, "created_at": TIME, "action": "edit", "user_id": 7, "object_type": "", "object_id": 9});
    assert_eq!(format_references(&import_event("table", &event)), "object=9");
}

#[test]
fn cloudtrail_map_reads_the_resource_columns_of_the_console() {
    for (cells, expected) in [
        ("EC2 Instance,i-0123abcd", "EC2::Instance=i-0123abcd"),
        ("S3 Bucket and 2 more,logs and 2 more", "S3::Bucket=arn:aws:s3:::logs"),
        (r#""AWS::IAM::User, IAM Group","lee, ops""#, "IAM::User=lee IAM::Group=ops"),
    ] {
        let csv_text = format!(
            "User name,Event time,Event name,Resource type,Resource name\npat,{TIME},Update,{cells}\n"
        );
        let entries = import_file(&build_mapped_format("cloudtrail"), csv_text).parse_entries();
        assert_eq!(format_references(&entries[0]), expected);
    }
}
